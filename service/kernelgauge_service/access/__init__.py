"""Who may do what: roles, tokens and browser sessions."""
