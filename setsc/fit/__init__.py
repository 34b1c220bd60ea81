"""The one flow that every command takes: observe, fit, predict, and choose among recipes."""
