"""The command `rotate-ca`."""

from skypicket.commands.options import DataDirOption


def rotate_ca_command(data_dir: DataDirOption = None) -> None:
    """Replace the keys of the site's certificate authority and server. Nodes need no new files."""
    from workstation.server.ca_rotation import rotate_site_ca
    from workstation.settings import load_existing_site_settings

    certificate_path = rotate_site_ca(load_existing_site_settings(data_dir))
    print(
        "The site's CA has a new key. Now:\n"
        "1. Restart the workstation, and Mosquitto if you use it. Each node then distrusts the old key.\n"
        f"2. In each browser, replace the site's old CA certificate with {certificate_path}\n"
        "3. Make a new backup. Nodes will refuse a site that is restored from an earlier one."
    )
