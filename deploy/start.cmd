@echo off
rem Starts the daemon in the background.
setlocal
call "%~dp0mt5pilot.cmd" start %*
set RESULT=%errorlevel%
pause
exit /b %RESULT%
