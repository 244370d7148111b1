from OncoDLLib.cli.main import main

main()
