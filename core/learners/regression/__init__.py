"""`awoe-plus` predicts numbers with refitted trees, which linear models correct between the fits."""
