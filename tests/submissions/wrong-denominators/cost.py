import main

main.cost()
