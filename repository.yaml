name: Loadveil
