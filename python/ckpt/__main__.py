from _ckpt_command import main

main()
