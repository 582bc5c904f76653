"""How the dashboard knows the runs that the demo ships. The recorder imports this, without the server's libraries."""

EXAMPLE_HOST = "recorded example"  # their `device.host`
