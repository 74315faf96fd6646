@echo off
rem Moves to the version in this folder, and goes back if that fails.
setlocal
call "%~dp0installer\run.cmd" upgrade %*
set RESULT=%errorlevel%
pause
exit /b %RESULT%
