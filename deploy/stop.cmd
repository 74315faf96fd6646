@echo off
rem Stops the daemon. Open positions stay open, with their stops.
setlocal
call "%~dp0mt5pilot.cmd" stop %*
set RESULT=%errorlevel%
pause
exit /b %RESULT%
