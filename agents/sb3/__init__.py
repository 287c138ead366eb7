"""SB3 learners with defaults that suit a curiosity bonus."""
