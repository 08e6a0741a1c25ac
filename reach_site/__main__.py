from reach_site.cli import main

main()
