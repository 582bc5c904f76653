"""What is concluded from runs: their analysis into alerts, comparisons, and the gate."""
