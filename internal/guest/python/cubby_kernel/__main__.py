"""Usage: python -m cubby_kernel STACK_DUMP_PATH [MODULE_TO_PRELOAD...]"""

from cubby_kernel.main import main

main()
