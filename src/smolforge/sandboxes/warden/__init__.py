"""The Landlock backend's outer process. It confines the guest, and decides the system calls that Landlock cannot.

Other threads of a command can change a call's memory and descriptors after the warden has looked. So a call is left
to the kernel only if Landlock guards it or the decision rests on registers alone. The warden makes the others itself.
"""
