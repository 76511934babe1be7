from aimo.cli import main

main()
