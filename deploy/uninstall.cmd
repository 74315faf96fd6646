@echo off
rem Stops and removes mt5pilot. Settings, books and backups stay.
setlocal
call "%~dp0installer\run.cmd" uninstall %*
set RESULT=%errorlevel%
pause
exit /b %RESULT%
