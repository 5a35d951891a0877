"""Recognize, from domains, accesses and dependences, the shapes of nests that have a faster order."""
