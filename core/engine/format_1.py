"""The experts that an `awoe-plus` model of format 1 has."""

LINEUP = (
    *("slow_vote", "fast_vote", "slow_linear", "fast_linear"),
    *("neighbours", "sequence", "awoe_vote", "stack"),
)
