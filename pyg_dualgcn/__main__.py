from pyg_dualgcn.cli import main

main(prog_name="pyg-dualgcn")
