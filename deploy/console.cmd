@echo off
rem Opens a console in which mt5pilot's commands can be typed.
setlocal
set "PATH=%~dp0;%PATH%"
cd /d "%USERPROFILE%"
echo Type a command, such as: mt5pilot doctor
cmd /k
