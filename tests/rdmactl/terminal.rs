//! What the commands show on a terminal.

use std::fs::File;
use std::io::Read;
use std::process::Stdio;

use nix::pty::{Winsize, openpty};

use crate::bundle::Bundle;

fn on_terminal(bundle: &Bundle, arguments: &str, rows: u16) -> String {
    let size = Winsize {
        ws_row: rows,
        ws_col: 80,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    let pty = openpty(&size, None).unwrap();
    let mut command = bundle.command(arguments);
    let mut child = command
        .stdout(pty.slave)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    drop(command);

    // The end of a terminal is an error.
    let mut text = String::new();
    let _ = File::from(pty.master).read_to_string(&mut text);
    assert!(child.wait().unwrap().success());
    text.replace('\r', "")
}

#[test]
fn a_terminal_gets_the_traffic_and_the_counters_that_are_not_zero() {
    let bundle = Bundle::new();
    bundle.write("class/infiniband/mlx5_10/ports/1/hw_counters/quiet", "0");
    let expected = "\
LINK       HOLDER  RECEIVED  SENT  RX-PKTS  TX-PKTS  RETRANS  DROPS
efa_0/0    (host)  -         -     -        -        -        -
mlx5_2/2   (host)  -         -     -        -        -        -
mlx5_2/10  (host)  24.0 GB   -     -        -        -        -
mlx5_10/1  (host)  20.0 GB   -     -        -        -        7

LINK       COUNTERS THAT ARE NOT 0 (--all shows the rest)
efa_0      submitted_cmds=3
mlx5_10/1  out_of_buffer=7
";
    assert_eq!(on_terminal(&bundle, "stats", 24), expected);
    assert_eq!(
        on_terminal(&bundle, "stats --all", 24),
        bundle.text("stats")
    );
}

#[test]
fn watch_draws_one_screen_again_and_never_outgrows_it() {
    let bundle = Bundle::new();

    for (rows, lines) in [(24, 8), (6, 4), (1, 0)] {
        let text = on_terminal(&bundle, "stats --watch 0.01 --count 2", rows);
        let screens: Vec<&str> = text.split("\x1b[H").skip(1).collect();

        assert_eq!(screens.len(), 2);
        assert_eq!(screens[1].matches('\n').count(), lines, "{text}");
        assert!(lines == 0 || screens[1].contains("TOTAL"));
    }
}

#[test]
fn nothing_is_wider_than_the_terminal_and_a_pipe_gets_it_whole() {
    let bundle = Bundle::new();
    let name = "mlx5_llama-70b-pretrain-worker-127_net1_0123456789ab";
    bundle.write(&format!("class/infiniband/{name}/ports/1/state"), "1: DOWN");

    bundle.write(
        &format!("bus/pci/devices/0000:3b:00.2/infiniband/{name}/uevent"),
        "x",
    );

    for arguments in [
        "list",
        "resolve",
        "resolve 0000:3b:00.2",
        "doctor",
        "stats",
        "stats --watch 0.01 --count 1",
        "--help",
        "nri --help",
    ] {
        let plain = format!("{}\n", on_terminal(&bundle, arguments, 24));
        let mut is_in_escape = false;
        let visible = plain.chars().filter(|c| {
            let was_in_escape = is_in_escape || *c == '\x1b';
            is_in_escape = was_in_escape && !c.is_ascii_alphabetic();
            !was_in_escape
        });
        let text = String::from_iter(visible);
        assert!(text.lines().all(|line| line.len() <= 80), "{text}");
    }

    assert!(on_terminal(&bundle, "list", 24).contains("0123456789ab"));
    assert!(bundle.text("list").contains(name));
    assert!(
        bundle
            .text("nri --help")
            .lines()
            .any(|line| line.len() > 110)
    );
}

#[test]
fn watch_has_a_column_for_congestion_notifications() {
    let bundle = Bundle::new();
    bundle.write(
        "class/infiniband/mlx5_10/ports/1/hw_counters/rp_cnp_handled",
        "5",
    );

    let text = on_terminal(&bundle, "stats mlx5_10 --watch 0.01 --count 1", 24);
    let last_cells = text
        .lines()
        .map(|line| line.split_whitespace().last().unwrap());
    assert_eq!(Vec::from_iter(last_cells)[..2], ["CNP\x1b[K", "0\x1b[K"]);
}
