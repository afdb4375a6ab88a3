from .sysroot import main

main()
