"""One module per command, each with an `app`. They import their heavy needs only when called."""
