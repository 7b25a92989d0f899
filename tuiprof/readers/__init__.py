"""One module for each format. A reader recognises a file by its content and returns a Recording."""
