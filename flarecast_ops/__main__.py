from flarecast_ops.cli import main

main()
