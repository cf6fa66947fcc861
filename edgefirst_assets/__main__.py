from edgefirst_assets.cli import main

main()
