"""The explorer."""

import os

# Textual draws on a timer, which stands still while nothing changes. At its usual 60 a second, a key waits 30 ms.
os.environ.setdefault("TEXTUAL_FPS", "240")
