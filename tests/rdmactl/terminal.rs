//! What `stats` shows on a terminal.

use std::fs::File;
use std::io::Read;
use std::process::Stdio;

use nix::pty::{Winsize, openpty};

use crate::bundle::Bundle;

fn on_terminal(bundle: &Bundle, arguments: &str, rows: u16) -> String {
    let size = Winsize {
        ws_row: rows,
        ws_col: 100,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    let pty = openpty(&size, None).unwrap();
    let status = bundle
        .command(arguments)
        .stdout(pty.slave)
        .stderr(Stdio::null())
        .status();
    assert!(status.unwrap().success());

    // The end of a terminal is an error.
    let mut text = String::new();
    let _ = File::from(pty.master).read_to_string(&mut text);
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

    for (rows, lines) in [(24, 7), (6, 3), (1, 0)] {
        let text = on_terminal(&bundle, "stats --watch 0.01 --count 2", rows);
        let screens: Vec<&str> = text.split("\x1b[H").skip(1).collect();

        assert_eq!(screens.len(), 2);
        assert_eq!(screens[1].matches('\n').count(), lines, "{text}");
        assert!(lines == 0 || screens[1].contains("TOTAL"));
    }
}
