from critter.launch.cli import main

main()
