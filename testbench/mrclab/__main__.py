from mrclab.cli import main

main()
