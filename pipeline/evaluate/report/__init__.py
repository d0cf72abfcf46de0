"""`--report` writes a backtest as one page, which needs no network and runs no script."""
