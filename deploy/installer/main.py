"""What install.cmd, upgrade.cmd and uninstall.cmd do."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from deploy.environment import SetupError
from deploy.installer.program import Program
from deploy.installer.upgrade import upgrade


def install(program: Program, *init_options: str) -> None:
    """Run again, it goes on from where it failed. It starts only a new paper daemon."""
    if program.current and not program.current.works():
        upgrade(program)
    version = program.current
    if version:
        print(f"mt5pilot is installed in {program.folder}. A new version needs upgrade.cmd.")
    else:
        program.make_current(version := program.build_version())
    home = version.usual_home()
    program.add_home(home)
    if not version.ask(home, "status")["running"]:
        version.ask(home, "stop")  # or the task would start it unasked
    is_new = not (home / "mt5pilot.toml").exists()
    if is_new and not version.succeeds(home, "init", *init_options):
        raise SetupError("Open the terminal, log in, and double-click install.cmd again.")
    has_task = version.succeeds(home, "autostart", "on")
    if not version.succeeds(home, "doctor"):
        raise SetupError("Cure what has FAILED above, then double-click install.cmd again.")
    if is_new:
        version.run(home, "start")
    if not has_task:
        raise SetupError("mt5pilot is installed, but will not start after a reboot: see above.")
    print(f"Installed. Settings and books are in {home}")
    print("status.cmd shows what it does." if is_new else "start.cmd starts it.")


def uninstall(program: Program, *options: str) -> None:
    version, homes = program.current, program.homes
    if version is None:
        raise SetupError(f"mt5pilot is not installed in {program.folder}.")
    question = "This stops trading and removes the program. Your data stays. Type yes to go on: "
    if "--yes" not in options and input(question).strip().lower() != "yes":
        raise SetupError("Nothing was removed.")
    if version.works():
        for home in homes:
            version.run(home, "stop")
            version.run(home, "autostart", "off")
    else:
        print("It no longer runs, so delete its mt5pilot-... task in Task Scheduler yourself.")
    program.remove_all()
    print("Removed. Close any position that is listed above in the terminal.")
    for home in homes:
        print(f"Settings, books and backups are still in {home}")


def main(task: str, *options: str) -> None:
    if "WindowsApps" in sys.base_prefix:
        raise SetupError(
            "This is the Microsoft Store's Python, whose files other programs cannot see. "
            "Install one from python.org."
        )
    program = Program(Path(os.environ["MT5PILOT_PROGRAM"]).resolve())
    if task == "upgrade":
        upgrade(program)
    else:
        {"install": install, "uninstall": uninstall}[task](program, *options)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    try:
        main(*sys.argv[1:])
    except (SetupError, OSError) as error:
        sys.exit(f"error: {error}")
    except (KeyboardInterrupt, EOFError):
        sys.exit("Cancelled.")
