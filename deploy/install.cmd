@echo off
rem Installs mt5pilot, sets it up from the terminal, and starts it in paper mode.
setlocal
call "%~dp0installer\run.cmd" install %*
set RESULT=%errorlevel%
pause
exit /b %RESULT%
