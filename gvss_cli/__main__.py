from gvss_cli.commands.support.main import main

main()
