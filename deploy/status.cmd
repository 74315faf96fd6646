@echo off
rem Shows what the daemon is doing.
setlocal
call "%~dp0mt5pilot.cmd" status %*
set RESULT=%errorlevel%
pause
exit /b %RESULT%
