from conformer_asr.cli.main import main

main()
