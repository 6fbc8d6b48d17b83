"""The work behind `validate`, `inspect` and `bench`: finding problems in a model, and measuring it."""
