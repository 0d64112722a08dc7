//! Seeded rows of orders for the tests of the data checks.

use jiff::{SignedDuration, Timestamp};

use crate::support::world::World;

pub const HEADER: &str = "at,amount,weight,country\n";
pub const TIMED: &str = "[[dataset]]\nmatch = '*orders'\nsource = 'orders/'\ntime_column = 'at'\n";
pub const UNTIMED: &str = "[[dataset]]\nmatch = '*orders'\nsource = 'orders.csv'\n";

/// SplitMix64.
pub struct Dice(pub u64);

impl Dice {
    /// From 0 to 1.
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as f64 / u64::MAX as f64
    }

    pub fn normal(&mut self) -> f64 {
        (0..12).map(|_| self.uniform()).sum::<f64>() - 6.0
    }
}

/// One day's orders. `amount` and `weight` have a standard deviation of 10.
#[derive(Clone, Copy)]
pub struct Load {
    pub rows: u32,
    /// The mean, or `None` for nulls.
    pub amount: Option<f64>,
    pub weight: f64,
    pub country: &'static str,
}

pub const USUAL: Load = Load {
    rows: 600,
    amount: Some(100.0),
    weight: 50.0,
    country: "Chile",
};
pub const SHIFTED: Load = Load {
    amount: Some(120.0),
    ..USUAL
};

impl Load {
    /// CSV lines, spread over the day that begins at `start`.
    pub fn lines(self, start: Timestamp) -> String {
        let mut dice = Dice(start.as_second() as u64);
        let line = |row: u32| {
            let at = start + SignedDuration::from_secs(i64::from(row * 86_400 / self.rows) + 1);
            let amount = self.amount.map_or(String::new(), |mean| {
                format!("{:.2}", mean + 10.0 * dice.normal())
            });
            let weight = self.weight + 10.0 * dice.normal();
            let country = if dice.uniform() < 0.5 {
                self.country
            } else {
                "Norway"
            };
            format!("{at},{amount},{weight:.2},{country}\n")
        };
        (0..self.rows).map(line).collect()
    }
}

pub fn midnight(world: &World, days_ago: i64) -> Timestamp {
    Timestamp::from_second((world.now.as_second() / 86_400 - days_ago) * 86_400).unwrap()
}

/// Replaces a file with today's rows.
pub fn write(world: &World, file: &str, load: Load) {
    world
        .sandbox
        .write(file, HEADER.to_owned() + &load.lines(midnight(world, 0)));
}

/// Writes one day's file into `orders/`.
pub fn load_day(world: &World, days_ago: i64, load: Load) {
    let start = midnight(world, days_ago);
    world.sandbox.write(
        &format!("orders/{}.csv", start.as_second()),
        HEADER.to_owned() + &load.lines(start),
    );
}

/// A day passes, in which the table is loaded and crawled.
pub fn next_day(world: &mut World, table: &str, load: Load) {
    world.wait(24);
    world.modified(table, 1);
    load_day(world, 1, load);
}

/// A table under a model, with so many days of rows in `orders/`.
pub fn timed(days: i64, load: impl Fn(i64) -> Load) -> (World, String) {
    let mut world = World::new();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.config(TIMED);
    (1..=days).for_each(|days_ago| load_day(&world, days_ago, load(days_ago)));
    (world, orders)
}
