"""The commands behind utils/launch.sh."""


def launch(arguments: list[str]) -> None:
    from conformer_asr.recipe import launcher

    launcher.launch(arguments)


COMMANDS = (launch,)
