from unstep.cli.main import run

run()
