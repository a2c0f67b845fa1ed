from sparkdeep.cli import main

main()
