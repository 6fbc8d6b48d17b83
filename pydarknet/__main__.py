from pydarknet.cli import main

main(prog_name="pydarknet")
