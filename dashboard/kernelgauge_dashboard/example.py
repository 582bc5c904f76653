"""The marker of the recorded runs that the demo ships. The recorder imports it without the server's libraries."""

EXAMPLE_HOST = "recorded example"  # their `device.host`
