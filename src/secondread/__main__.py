from secondread.cli import main

main()
