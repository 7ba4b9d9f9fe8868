import main

main.continuous()
