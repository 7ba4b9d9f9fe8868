import main

main.static()
