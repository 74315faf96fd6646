@if not defined MT5PILOT_PROGRAM set "MT5PILOT_PROGRAM=%LOCALAPPDATA%\Programs\mt5pilot"
