"""Real control planes on loopback, and a fleet to move between them.

Nothing here uses pivot's own client, so the tests can use it to judge that client.
"""
