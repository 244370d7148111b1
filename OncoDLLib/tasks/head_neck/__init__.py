"""HPV status and progression-free survival in head and neck cancer. It needs numpy alone."""
