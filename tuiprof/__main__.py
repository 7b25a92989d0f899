from tuiprof.cli.main import main

main()
