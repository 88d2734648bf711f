"""Importing large tables, beside the time that pandas takes to read them."""



