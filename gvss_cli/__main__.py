from gvss_cli.cli.main import main

main()
