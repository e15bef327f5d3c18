"""What is uploaded to a hosted machine. It may import only the guest, and the standard library of Python 3.10."""
